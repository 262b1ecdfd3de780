# The graph. Users edit params.yaml, not this file.
stages:
  download:
    foreach: ${datasets}
    do:
      cmd: python -m stages.download "${key}"
      params: ["datasets.${key}.download", "datasets.${key}.format", "datasets.${key}.path"]
      deps: [stages/download.py, src/nextitem/datasets, src/nextitem/core, src/nextitem/project/params.py]
      outs: ["data/${key}/download"]

  ingest:
    foreach: ${datasets}
    do:
      cmd: python -m stages.ingest "${key}"
      params: ["datasets.${key}.format", "datasets.${key}.columns"]
      deps:
        - data/${key}/download/source.json
        - ${item.path}
        - stages/ingest.py
        - src/nextitem/datasets
        - src/nextitem/core
        - src/nextitem/project/params.py
      outs: ["data/${key}/tables"]

  sessionize:
    foreach: ${datasets}
    do:
      cmd: python -m stages.sessionize "${key}"
      params: ["datasets.${key}.sessionize"]
      deps:
        - data/${key}/tables/events.parquet
        - data/${key}/tables/facts.json
        - stages/sessionize.py
        - src/nextitem/prepare
        - src/nextitem/datasets/tables.py
        - src/nextitem/core
        - src/nextitem/project/params.py
      outs: ["data/${key}/sessions"]

  split:
    foreach: ${datasets}
    do:
      cmd: python -m stages.split "${key}"
      params: ["datasets.${key}.split"]
      deps:
        - data/${key}/sessions
        - data/${key}/tables/items.parquet
        - data/${key}/tables/impressions.parquet
        - data/${key}/tables/facts.json
        - stages/split.py
        - src/nextitem/prepare
        - src/nextitem/datasets/tables.py
        - src/nextitem/core
        - src/nextitem/project/params.py
      outs:
        - data/${key}/split
        - metrics/datasets/${key}.json: {cache: false}

  graph:
    foreach: ${graph}
    do:
      cmd: python -m stages.graph "${key}"
      params: ["graph.${key}"]
      deps:
        - data/${item.dataset}/tables/triples.parquet
        - data/${item.dataset}/tables/items.parquet
        - data/${item.dataset}/split
        - stages/graph.py
        - src/nextitem/knowledge
        - src/nextitem/datasets/tables.py
        - src/nextitem/core
        - src/nextitem/project/params.py
      outs: ["data/${item.dataset}/features/${key}"]

  text:
    foreach: ${text}
    do:
      cmd: python -m stages.text "${key}"
      params: ["text.${key}"]
      deps:
        - data/${item.dataset}/tables/items.parquet
        - stages/text.py
        - src/nextitem/features
        - src/nextitem/core
        - src/nextitem/project/params.py
      outs: ["data/${item.dataset}/features/${key}"]

  image:
    foreach: ${image}
    do:
      cmd: python -m stages.image "${key}"
      params: ["image.${key}"]
      deps:
        - data/${item.dataset}/tables/items.parquet
        - ${item.path}
        - stages/image.py
        - src/nextitem/features
        - src/nextitem/core
        - src/nextitem/project/params.py
      outs: ["data/${item.dataset}/features/${key}"]

  regions:
    foreach: ${regions}
    do:
      cmd: python -m stages.regions "${key}"
      params: ["regions.${key}"]
      deps:
        - data/${item.dataset}/tables/items.parquet
        - ${item.path}
        - stages/regions.py
        - src/nextitem/features
        - src/nextitem/core
        - src/nextitem/project/params.py
      outs: ["data/${item.dataset}/features/${key}"]

  vilbert:
    foreach: ${vilbert}
    do:
      cmd: python -m stages.vilbert "${key}"
      params: ["vilbert.${key}"]
      deps:
        - data/${item.dataset}/tables/items.parquet
        - data/${item.dataset}/${item.uses}
        - stages/vilbert.py
        - src/nextitem/features
        - src/nextitem/core
        - src/nextitem/project/params.py
      outs: ["data/${item.dataset}/features/${key}"]

  embed:
    foreach: ${embed}
    do:
      cmd: python -m stages.embed "${key}"
      params: ["embed.${key}"]
      deps:
        # The split goes file by file, since DVC refuses one path twice and `uses` may be the split.
        - data/${item.dataset}/split/events.safetensors
        - data/${item.dataset}/split/items.json
        - data/${item.dataset}/split/users.json
        - data/${item.dataset}/split/rules.json
        - data/${item.dataset}/${item.uses}
        - stages/embed.py
        - src/nextitem/embeddings
        - src/nextitem/knowledge
        - src/nextitem/core
        - src/nextitem/project/params.py
      outs: ["data/${item.dataset}/features/${key}"]

  train:
    foreach: ${runs}
    do:
      cmd: python -m stages.train "${key}"
      params: ["runs.${key}", "models.${item.model}", train]
      deps:
        - data/${item.dataset}/split/events.safetensors
        - data/${item.dataset}/split/items.json
        - data/${item.dataset}/split/users.json
        - data/${item.dataset}/split/rules.json
        - data/${item.dataset}/${item.uses}
        - stages/train.py
        - src/nextitem/models/${item.model}.py
        - src/nextitem/models/__init__.py
        - src/nextitem/models/parts
        - src/nextitem/training
        - src/nextitem/features/two_streams.py
        - src/nextitem/knowledge/walks.py
        - src/nextitem/evaluation
        - src/nextitem/core
        - src/nextitem/project/params.py
      outs: ["models/${key}"]
      plots:
        - metrics/curves/${key}/loss.csv: {cache: false, x: epoch, y: loss}
        - metrics/curves/${key}/validation.csv: {cache: false, x: epoch, y: recall@20}

  evaluate:
    foreach: ${runs}
    do:
      cmd: python -m stages.evaluate "${key}"
      params: [evaluate]
      deps:
        - data/${item.dataset}/split
        - models/${key}
        - stages/evaluate.py
        - src/nextitem/models/${item.model}.py
        - src/nextitem/models/__init__.py
        - src/nextitem/models/parts
        - src/nextitem/features/two_streams.py
        - src/nextitem/knowledge/walks.py
        - src/nextitem/evaluation
        - src/nextitem/core
        - src/nextitem/project/params.py
      outs: ["data/${item.dataset}/ranks/${key}.safetensors"]
      metrics:
        - metrics/runs/${key}.json: {cache: false}

  cascade:
    foreach: ${cascades}
    do:
      cmd: python -m stages.cascade "${key}"
      params: ["cascades.${key}", models.cascade, train]
      deps:
        - data/${item.dataset}/split/events.safetensors
        - data/${item.dataset}/split/items.json
        - data/${item.dataset}/split/users.json
        - data/${item.dataset}/split/rules.json
        - data/${item.dataset}/${item.uses}
        # The manifest has the checksums of a model. With one source, these name the same run without repeating a path.
        - models/${item.sources[0]}
        - models/${item.sources[-1]}/model.json
        - models/${item.sources[-1]}/validation.safetensors
        - stages/cascade.py
        - src/nextitem/models
        - src/nextitem/training
        - src/nextitem/features/two_streams.py
        - src/nextitem/knowledge/walks.py
        - src/nextitem/evaluation
        - src/nextitem/core
        - src/nextitem/project/params.py
      outs:
        - models/${key}
        - metrics/curves/${key}: {cache: false}

  evaluate-cascade:
    foreach: ${cascades}
    do:
      cmd: python -m stages.evaluate "${key}"
      params: [evaluate]
      deps:
        - data/${item.dataset}/split
        - models/${key}
        - stages/evaluate.py
        - src/nextitem/models
        - src/nextitem/features/two_streams.py
        - src/nextitem/knowledge/walks.py
        - src/nextitem/evaluation
        - src/nextitem/core
        - src/nextitem/project/params.py
      outs: ["data/${item.dataset}/ranks/${key}.safetensors"]
      metrics:
        - metrics/runs/${key}.json: {cache: false}

  report:
    cmd: python -m stages.report
    params: [runs, cascades]
    deps:
      - metrics/runs
      - metrics/datasets
      - stages/report.py
      - src/nextitem/report
      - src/nextitem/core
      - src/nextitem/project/params.py
    outs:
      - metrics/leaderboard.md: {cache: false}
