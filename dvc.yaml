# The graph, as `nextitem upgrade` writes it. Users edit params.yaml, not this file.
stages:
  # Checks params.yaml, and writes the fingerprints of the installed code on which the other stages depend.
  check:
    cmd: python -m stages.check
    always_changed: true
    outs:
      - data/code: {cache: false, persist: true}
      - data/state: {cache: false, persist: true}

  # Fetch or generate the dataset's files, or check that they are there.
  download:
    foreach: ${datasets}
    do:
      cmd: python -m stages.download "${key}"
      params:
        - datasets.${key}.download
        - datasets.${key}.format
        - datasets.${key}.path
      deps:
        - data/code/download.txt
      outs:
        - data/${key}/download

  # Read the files into tables of events, items and triples.
  ingest:
    foreach: ${datasets}
    do:
      cmd: python -m stages.ingest "${key}"
      params:
        - datasets.${key}.format
        - datasets.${key}.columns
      deps:
        - data/${key}/download/source.json
        - ${item.path}
        - data/code/formats/${item.format}.txt
        - data/code/ingest.txt
      outs:
        - data/${key}/tables

  # Group the events into sequences, and order them.
  sessionize:
    foreach: ${datasets}
    do:
      cmd: python -m stages.sessionize "${key}"
      params:
        - datasets.${key}.sessionize
      deps:
        - data/${key}/tables/events.parquet
        - data/${key}/tables/facts.json
        - data/code/sessionize.txt
      outs:
        - data/${key}/sessions

  # Cut the sequences into train, validation and test.
  split:
    foreach: ${datasets}
    do:
      cmd: python -m stages.split "${key}"
      params:
        - datasets.${key}.split
      deps:
        - data/${key}/sessions
        - data/${key}/tables
        - data/code/split.txt
      outs:
        - data/${key}/split
        - metrics/datasets/${key}.json: {cache: false}

  # Number the triples, attributes and categories as one knowledge graph.
  graph:
    foreach: ${graph}
    do:
      cmd: python -m stages.graph "${key}"
      params:
        - graph.${key}
      deps:
        - data/${item.dataset}/split
        - data/code/graph.txt
      outs:
        - data/${item.dataset}/features/${key}

  # Encode each item's text.
  text:
    foreach: ${text}
    do:
      cmd: ${launch} -m stages.text "${key}"
      params:
        - text.${key}
      deps:
        - data/${item.dataset}/split/content/items.parquet
        - data/code/text.txt
      outs:
        - data/${item.dataset}/features/${key}

  # Encode each item's picture.
  image:
    foreach: ${image}
    do:
      cmd: ${launch} -m stages.image "${key}"
      params:
        - image.${key}
      deps:
        - data/${item.dataset}/split/content/items.parquet
        - ${item.path}
        - data/code/image.txt
      outs:
        - data/${item.dataset}/features/${key}

  # Find the objects in each item's picture, and encode each.
  regions:
    foreach: ${regions}
    do:
      cmd: ${launch} -m stages.regions "${key}"
      params:
        - regions.${key}
      deps:
        - data/${item.dataset}/split/content/items.parquet
        - ${item.path}
        - data/code/regions.txt
      outs:
        - data/${item.dataset}/features/${key}

  # Pretrain ViLBERT on the items' pictures and texts, and encode both.
  vilbert:
    foreach: ${vilbert}
    do:
      cmd: ${launch} -m stages.vilbert "${key}"
      params:
        - vilbert.${key}
      deps:
        - data/${item.dataset}/split/content/items.parquet
        - data/${item.dataset}/${item.uses}
        - data/code/vilbert.txt
      outs:
        - data/${item.dataset}/features/${key}

  # Learn item vectors from the sequences, the graph or both.
  embed:
    foreach: ${embed}
    do:
      cmd: python -m stages.embed "${key}"
      params:
        - embed.${key}
      deps:
        - data/${item.dataset}/split/events.safetensors
        - data/${item.dataset}/split/items.json
        - data/${item.dataset}/split/users.json
        - data/${item.dataset}/split/rules.json
        - data/${item.dataset}/${item.uses}
        - data/code/embed.txt
      outs:
        - data/${item.dataset}/features/${key}

  # Train a model, choose its epoch on validation, and train it again with validation added.
  train:
    foreach: ${runs}
    do:
      cmd: ${launch} -m stages.train "${key}"
      params:
        - runs.${key}
        - models.${item.model}
        - train
      deps:
        - data/${item.dataset}/split/events.safetensors
        - data/${item.dataset}/split/items.json
        - data/${item.dataset}/split/users.json
        - data/${item.dataset}/split/rules.json
        - data/${item.dataset}/split/titles.json
        - data/${item.dataset}/${item.uses}
        - data/code/models/${item.model}.txt
        - data/code/train.txt
      outs:
        - models/${key}
        - data/${item.dataset}/trained/${key}.txt
      plots:
        - metrics/curves/${key}/loss.csv: {cache: false, x: epoch, y: loss}
        - metrics/curves/${key}/validation.csv: {cache: false, x: epoch, y: recall@20}

  # Measure a run on the test cases.
  evaluate:
    foreach: ${runs}
    do:
      cmd: ${launch} -m stages.evaluate "${key}"
      params:
        - evaluate
      deps:
        - data/${item.dataset}/split
        - models/${key}
        - data/code/evaluate.txt
      outs:
        - metrics/runs/${key}.json: {cache: false}
        - ranks/${key}.safetensors
        - ranks/${key}.json
      metrics:
        - metrics/headline/${key}.json: {cache: false}

  # Note the checksums of a cascade's sources.
  sources:
    foreach: ${cascades}
    do:
      cmd: python -m stages.sources "${key}"
      params:
        - cascades.${key}.sources
      deps:
        - data/${item.dataset}/trained
        - data/code/sources.txt
      outs:
        - data/${item.dataset}/sources/${key}.json

  # Learn to rank the candidates of runs that are trained already.
  cascade:
    foreach: ${cascades}
    do:
      cmd: ${launch} -m stages.cascade "${key}"
      params:
        - cascades.${key}
        - models.cascade
        - train
      deps:
        - data/${item.dataset}/split/events.safetensors
        - data/${item.dataset}/split/items.json
        - data/${item.dataset}/split/users.json
        - data/${item.dataset}/split/rules.json
        - data/${item.dataset}/split/titles.json
        - data/${item.dataset}/${item.uses}
        - data/${item.dataset}/sources/${key}.json
        - data/code/models/cascade.txt
        - data/code/cascade.txt
      outs:
        - models/${key}
        - metrics/curves/${key}: {cache: false}

  # Measure a cascade on the test cases.
  evaluate-cascade:
    foreach: ${cascades}
    do:
      cmd: ${launch} -m stages.evaluate_cascade "${key}"
      params:
        - evaluate
      deps:
        - data/${item.dataset}/split
        - models/${key}
        - data/code/evaluate-cascade.txt
      outs:
        - metrics/runs/${key}.json: {cache: false}
        - ranks/${key}.safetensors
        - ranks/${key}.json
      metrics:
        - metrics/headline/${key}.json: {cache: false}

  # Write the report and the leaderboard.
  report:
    cmd: python -m stages.report
    params:
      - runs
      - cascades
      - studies
      - report
    deps:
      - metrics/runs
      - metrics/datasets
      - ranks
      - data/code/report.txt
    outs:
      - report/index.html
      - metrics/leaderboard.md: {cache: false}
      - metrics/leaderboard.csv: {cache: false}
      - metrics/leaderboard.tex: {cache: false}

  # Pick the best run on validation.
  choose:
    foreach: ${exports}
    do:
      cmd: python -m stages.choose "${key}"
      params:
        - exports.${key}
        - runs
        - cascades
        - graph
        - embed
      deps:
        - models
        - data/${item.dataset}/split
        - data/code/choose.txt
      outs:
        - data/${item.dataset}/exports/${key}/choice.json
        - data/${item.dataset}/exports/${key}/recipe.json

  # Train the winner on all events.
  refit:
    foreach: ${exports}
    do:
      cmd: ${launch} -m stages.refit "${key}"
      params:
        - datasets.${item.dataset}.split
      deps:
        - data/${item.dataset}/exports/${key}/recipe.json
        - data/${item.dataset}/tables
        - data/${item.dataset}/sessions
        - data/${item.dataset}/split
        - data/code/refit.txt
      outs:
        - data/${item.dataset}/exports/${key}/model

  # Note the ids of the export's stock list, if it has one.
  stock:
    foreach: ${exports}
    do:
      cmd: python -m stages.stock "${key}"
      params:
        - exports.${key}
        - datasets.${item.dataset}.columns
      deps:
        - data/state/stock
        - data/code/stock.txt
      outs:
        - data/${item.dataset}/exports/${key}/stock.json

  # Write a list for every user or session, and one for every item.
  export:
    foreach: ${exports}
    do:
      cmd: python -m stages.export "${key}"
      params:
        - exports.${key}
      deps:
        - data/${item.dataset}/exports/${key}/model
        - data/${item.dataset}/exports/${key}/stock.json
        - data/${item.dataset}/sessions
        - data/code/export.txt
      outs:
        - data/${item.dataset}/exports/${key}/lists

  # Review the export and publish it as a release, unless this is an experiment or nothing has changed.
  publish:
    foreach: ${exports}
    do:
      cmd: python -m stages.publish "${key}"
      deps:
        - data/${item.dataset}/exports/${key}/choice.json
        - data/${item.dataset}/exports/${key}/model
        - data/${item.dataset}/exports/${key}/lists
        - data/state/experiment
        - data/code/publish.txt
      outs:
        - exports/${key}/choice.json: {cache: false, persist: true}
        - exports/${key}/model: {cache: false, persist: true}
        - exports/${key}/lists: {cache: false, persist: true}
