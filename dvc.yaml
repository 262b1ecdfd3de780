# The graph. Users edit params.yaml, not this file.
stages:
  # All other stages wait for this one, whose output never changes.
  check:
    cmd: python -m stages.check
    params: [params.yaml: ]
    deps: [stages/check.py, src/nextitem]
    outs: [data/checked.txt]

  download:
    foreach: ${datasets}
    do:
      cmd: python -m stages.download "${key}"
      params: ["datasets.${key}.download", "datasets.${key}.format", "datasets.${key}.path"]
      deps: [data/checked.txt, stages/download.py, src/nextitem/datasets, src/nextitem/core, src/nextitem/project/params.py]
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
        - src/nextitem/datasets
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
        - data/${key}/tables
        - stages/split.py
        - src/nextitem/prepare
        - src/nextitem/datasets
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
        - data/${item.dataset}/split
        - data/checked.txt
        - stages/graph.py
        - src/nextitem/knowledge
        - src/nextitem/datasets
        - src/nextitem/core
        - src/nextitem/project/params.py
      outs: ["data/${item.dataset}/features/${key}"]

  text:
    foreach: ${text}
    do:
      cmd: ${launch} -m stages.text "${key}"
      params: ["text.${key}"]
      deps:
        - data/${item.dataset}/split/content/items.parquet
        - data/checked.txt
        - stages/text.py
        - src/nextitem/features
        - src/nextitem/core
        - src/nextitem/project/params.py
      outs: ["data/${item.dataset}/features/${key}"]

  image:
    foreach: ${image}
    do:
      cmd: ${launch} -m stages.image "${key}"
      params: ["image.${key}"]
      deps:
        - data/${item.dataset}/split/content/items.parquet
        - ${item.path}
        - data/checked.txt
        - stages/image.py
        - src/nextitem/features
        - src/nextitem/core
        - src/nextitem/project/params.py
      outs: ["data/${item.dataset}/features/${key}"]

  regions:
    foreach: ${regions}
    do:
      cmd: ${launch} -m stages.regions "${key}"
      params: ["regions.${key}"]
      deps:
        - data/${item.dataset}/split/content/items.parquet
        - ${item.path}
        - data/checked.txt
        - stages/regions.py
        - src/nextitem/features
        - src/nextitem/core
        - src/nextitem/project/params.py
      outs: ["data/${item.dataset}/features/${key}"]

  vilbert:
    foreach: ${vilbert}
    do:
      cmd: ${launch} -m stages.vilbert "${key}"
      params: ["vilbert.${key}"]
      deps:
        - data/${item.dataset}/split/content/items.parquet
        - data/${item.dataset}/${item.uses}
        - data/checked.txt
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
        - data/checked.txt
        - stages/embed.py
        - src/nextitem/embeddings
        - src/nextitem/knowledge
        - src/nextitem/core
        - src/nextitem/project/params.py
      outs: ["data/${item.dataset}/features/${key}"]

  train:
    foreach: ${runs}
    do:
      cmd: ${launch} -m stages.train "${key}"
      params: ["runs.${key}", "models.${item.model}", train]
      deps:
        - data/${item.dataset}/split/events.safetensors
        - data/${item.dataset}/split/items.json
        - data/${item.dataset}/split/users.json
        - data/${item.dataset}/split/titles.json
        - data/${item.dataset}/split/rules.json
        - data/${item.dataset}/${item.uses}
        - data/checked.txt
        - stages/train.py
        - src/nextitem/project/jobs.py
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
      cmd: ${launch} -m stages.evaluate "${key}"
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
      outs: ["ranks/${key}.safetensors"]
      metrics:
        - metrics/runs/${key}.json: {cache: false}

  cascade:
    foreach: ${cascades}
    do:
      cmd: ${launch} -m stages.train "${key}"
      params: ["cascades.${key}", models.cascade, train]
      deps:
        - data/${item.dataset}/split/events.safetensors
        - data/${item.dataset}/split/items.json
        - data/${item.dataset}/split/users.json
        - data/${item.dataset}/split/titles.json
        - data/${item.dataset}/split/rules.json
        - data/${item.dataset}/${item.uses}
        # The manifest has the checksums of a model. With one source, these name the same run without repeating a path.
        - models/${item.sources[0]}
        - models/${item.sources[-1]}/model.json
        - models/${item.sources[-1]}/validation.safetensors
        - data/checked.txt
        - stages/train.py
        - src/nextitem/project/jobs.py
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
      cmd: ${launch} -m stages.evaluate "${key}"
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
      outs: ["ranks/${key}.safetensors"]
      metrics:
        - metrics/runs/${key}.json: {cache: false}

  report:
    cmd: python -m stages.report
    params: [runs, cascades, studies, report]
    deps:
      - metrics/runs
      - metrics/curves
      - metrics/datasets
      - ranks
      - stages/report.py
      - src/nextitem/report
      - src/nextitem/evaluation
      - src/nextitem/core
      - src/nextitem/project/params.py
    outs:
      - report/index.html
      - metrics/leaderboard.md: {cache: false}
      - metrics/leaderboard.csv: {cache: false}
      - metrics/leaderboard.tex: {cache: false}

  choose:
    foreach: ${exports}
    do:
      cmd: python -m stages.choose "${key}"
      params: ["exports.${key}", runs, cascades, graph, embed]
      deps: [models, "data/${item.dataset}/split", data/checked.txt, stages/choose.py, src/nextitem]
      outs: ["data/${item.dataset}/exports/${key}/choice.json", "data/${item.dataset}/exports/${key}/recipe.json"]

  refit:
    foreach: ${exports}
    do:
      cmd: ${launch} -m stages.refit "${key}"
      params: ["datasets.${item.dataset}.split"]
      deps:
        - data/${item.dataset}/exports/${key}/recipe.json  # it has the checksums of the winner and its sources
        - data/${item.dataset}/tables
        - data/${item.dataset}/sessions
        - data/${item.dataset}/split
        - stages/refit.py
        - src/nextitem
      outs: ["data/${item.dataset}/exports/${key}/model"]

  export:
    foreach: ${exports}
    do:
      cmd: python -m stages.export "${key}"
      params: ["exports.${key}"]
      deps:
        - data/${item.dataset}/exports/${key}/model
        - data/${item.dataset}/sessions
        - stages/export.py
        - src/nextitem
      outs: ["data/${item.dataset}/exports/${key}/lists"]

  # Copies the export to where readers find it, unless this is an experiment or nothing has changed.
  publish:
    foreach: ${exports}
    do:
      cmd: python -m stages.publish "${key}"
      # An experiment publishes nothing, yet DVC records the stage as done. The next `dvc repro` must not skip it.
      always_changed: true
      deps:
        - data/${item.dataset}/exports/${key}/choice.json
        - data/${item.dataset}/exports/${key}/model
        - data/${item.dataset}/exports/${key}/lists
      # With these two flags, no command that runs stages or checks out files deletes or replaces them.
      outs:
        - exports/${key}/choice.json: {cache: false, persist: true}
        - exports/${key}/model: {cache: false, persist: true}
        - exports/${key}/lists: {cache: false, persist: true}
