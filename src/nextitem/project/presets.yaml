# The datasets that `nextitem add` knows by name.
ml-100k: {path: data/ml-100k/download/files, format: recbole, download: {source: ml-100k-kg}}
demo: {path: data/demo/download/files, format: table, download: {source: generated}}
yoochoose: {path: raw/yoochoose, format: yoochoose}
yoochoose-4: {path: raw/yoochoose, format: yoochoose, split: {train_share: 1/4}}
yoochoose-64: {path: raw/yoochoose, format: yoochoose, split: {train_share: 1/64}}
diginetica: {path: raw/diginetica, format: diginetica}
kkbox: {path: raw/kkbox, format: kkbox}
jdata: {path: raw/jdata, format: jdata}
mind: {path: raw/mind, format: mind}
mind-impressions: {path: raw/mind, format: mind, split: {protocol: impressions}}
beauty: {path: raw/beauty, format: table, split: {protocol: leave-one-out}}
movielens: {path: data/movielens/download/files, format: movielens, download: {source: movielens, release: ml-10m}}
