# The one file to edit, by hand or with `nextitem add`. `dvc repro` then reruns just what the edit touches.
# Every setting and its default is listed in docs/params.md of the nextitem repository.

# An entry needs all six keys. {} takes the defaults, which for a public dataset are its paper's protocol.
datasets:
  ml-100k:  # real: MovieLens-100K with a Freebase graph
    path: data/ml-100k/download/files
    format: recbole
    download: {source: ml-100k-kg}
    columns: {}
    sessionize: {}  # one sequence per user; {gap: 30m} would cut it at idle times
    split:
      protocol: time  # or leave-one-out, given, standard, held-out-users, random-per-user, impressions
      valid: 0.1      # a share of the events, a duration (7d) or a date (1998-03-01)
      test: 0.1

  demo:  # synthetic: a generated shop, which shows that the code works and nothing more
    path: data/demo/download/files
    format: table
    download: {source: generated, sessions: 6000, items: 600, seed: 0}
    columns: {}
    sessionize: {}
    split:
      protocol: time

  # Ready to use: remove the # to switch one on, and name it in a run below.
  # MovieLens downloads by itself. For the others, `dvc repro` says where to get the files and where to put them.
  # my-log: {path: raw/my-log, format: table, download: {}, columns: {}, sessionize: {}, split: {}}
  # yoochoose: {path: raw/yoochoose, format: yoochoose, download: {}, columns: {}, sessionize: {}, split: {}}
  # yoochoose-4: {path: raw/yoochoose, format: yoochoose, download: {}, columns: {}, sessionize: {}, split: {train_share: 1/4}}
  # yoochoose-64: {path: raw/yoochoose, format: yoochoose, download: {}, columns: {}, sessionize: {}, split: {train_share: 1/64}}
  # diginetica: {path: raw/diginetica, format: diginetica, download: {}, columns: {}, sessionize: {}, split: {}}
  # kkbox: {path: raw/kkbox, format: kkbox, download: {}, columns: {}, sessionize: {}, split: {}}
  # jdata: {path: raw/jdata, format: jdata, download: {}, columns: {}, sessionize: {}, split: {}}
  # mind: {path: raw/mind, format: mind, download: {}, columns: {}, sessionize: {}, split: {}}
  # mind-impressions: {path: raw/mind, format: mind, download: {}, columns: {}, sessionize: {}, split: {protocol: impressions}}
  # beauty: {path: raw/beauty, format: table, download: {}, columns: {}, sessionize: {}, split: {protocol: leave-one-out}}
  # movielens: {path: data/movielens/download/files, format: movielens, download: {source: movielens, release: ml-10m}, columns: {}, sessionize: {}, split: {}}

# Features, each built once for all the runs that use it. Their names must differ from each other.
graph:  # from the items' attributes and categories, and a triples file
  ml-100k-graph: {dataset: ml-100k, min_triples: 2}
  demo-graph: {dataset: demo}

text:
  demo-sif: {dataset: demo, method: sif}
  demo-minilm: {dataset: demo, method: sentence-transformers, model: sentence-transformers/all-MiniLM-L6-v2}

image:  # ResNet-50; `path` repeats the dataset's
  demo-resnet: {dataset: demo, path: data/demo/download/files}

regions:  # DETR's boxes, with ResNet-50's features in each
  demo-regions: {dataset: demo, path: data/demo/download/files, size: 96}  # the demo's pictures are tiny

vilbert:  # pretrained here, on the items' own pictures and texts; `model` names its BERT
  demo-vilbert: {dataset: demo, uses: features/demo-regions}

embed:  # item2vec uses the split; node2vec, kg-item2vec, line and transe use a graph
  ml-100k-i2v: {dataset: ml-100k, method: item2vec, uses: split}
  ml-100k-kg-i2v: {dataset: ml-100k, method: kg-item2vec, uses: features/ml-100k-graph, dim: 64}
  demo-line: {dataset: demo, method: line, uses: features/demo-graph}

# Each model's settings, for all of its runs. A block may also hold `train: {...}`.
models:
  pop: {}
  s-pop: {}
  item-knn: {}
  decay-knn: {}
  vstan: {}
  ease: {}
  bestsellers: {}
  buy-again: {}
  recently-viewed: {}
  tifu-knn: {}
  content-knn: {}
  bpr-mf: {}
  seq-mf: {}
  fpmc: {}
  narm: {}
  stamp: {}
  sr-gnn: {}
  sasrec: {}
  cascade: {}
  pdnn: {}  # {paper: true} takes the paper's own loss and values
  tmrn: {}
  mmks: {}
  nfm: {}
  cke: {}
  kgat: {}
  mmgcn: {}
  mkgat: {}
  vmkgat: {}
  sr-i2v:
    alpha: 2.1  # each item weighs this many times the one before it
  gru4rec:
    dim: 100
  glance:
    dim: 96
    heads: 4

# The trainer's settings, for all runs. Epochs and batch size follow the size of the data unless you set them.
train:
  seed: 0
  refit: true   # after validation has chosen the epoch, train again on train plus validation
  device: auto  # or cpu, cuda

evaluate:
  k: [5, 10, 20]

# {metric: ndcg@20} orders the leaderboard by that, and {against: [a-run]} tests the other runs against this one.
report: {}

# What starts the heavy stages. `torchrun --standalone --nproc-per-node 2` shares their work between two processes.
launch: python

# A run is a model on a dataset. `uses` is what it reads: the split alone, one feature as well,
# or all of the dataset's features, of which `features` may name some.
# Further keys override the model's block, as in {..., dim: 64, train: {epochs: 10, loss: bpr-max}}.
runs:
  ml-100k-pop: {dataset: ml-100k, model: pop, uses: split}
  ml-100k-vstan: {dataset: ml-100k, model: vstan, uses: split}
  ml-100k-sr-i2v: {dataset: ml-100k, model: sr-i2v, uses: features/ml-100k-i2v}
  ml-100k-gru4rec: {dataset: ml-100k, model: gru4rec, uses: split, train: {epochs: 10}}
  ml-100k-glance: {dataset: ml-100k, model: glance, uses: split}
  ml-100k-pdnn: {dataset: ml-100k, model: pdnn, uses: features/ml-100k-kg-i2v, train: {epochs: 10}}
  demo-synthetic-pop: {dataset: demo, model: pop, uses: split}
  demo-synthetic-vstan: {dataset: demo, model: vstan, uses: split}
  demo-synthetic-glance: {dataset: demo, model: glance, uses: features, features: [demo-graph, demo-minilm, demo-resnet], train: {epochs: 10}}
  demo-synthetic-tmrn: {dataset: demo, model: tmrn, uses: features/demo-line, train: {epochs: 8}}
  demo-synthetic-mmks: {dataset: demo, model: mmks, uses: features, features: [demo-graph, demo-sif, demo-resnet], train: {epochs: 6}}
  demo-synthetic-vmkgat: {dataset: demo, model: vmkgat, uses: features, features: [demo-graph, demo-vilbert], train: {epochs: 6}}

# A cascade re-ranks the candidates of some of the runs above, which are not trained again for it.
cascades:
  ml-100k-cascade: {dataset: ml-100k, sources: [ml-100k-glance, ml-100k-vstan], uses: features/ml-100k-graph}
  demo-synthetic-cascade: {dataset: demo, sources: [demo-synthetic-glance, demo-synthetic-vstan], uses: features/demo-graph}

# Tables and sweeps for the report, as `nextitem add study` writes them.
studies: {}

# The weekly job, as in `shop: {dataset: shop, k: 20}`: the best run, trained on all events, and its lists in exports/.
exports: {}
