# A row changes the system by `--set` keys, or names another model. `needs` leaves it out on data that lacks something.
title: SR-I2V
system: sr-i2v
datasets: [yoochoose-64, diginetica]
data: Yoochoose and Diginetica
as in the paper: SR-I2V has the paper's settings, which are also its defaults. The baselines have nextitem's defaults.
departures:
  - The paper leaves the weights of the intent vector open. Here they are geometric.
  - Of Yoochoose, the preset trains on the newest 1/64.
  - GRU4Rec has a sampled softmax over cosines, which is far stronger than the version in the paper.
  - Tuning and repeated seeds leave the embedding as it is.
tables:
  Baselines:
    SR-I2V: {}
    POP: {model: pop}
    S-POP: {model: s-pop}
    Item-KNN: {model: item-knn}
    BPR-MF: {model: bpr-mf}
    FPMC: {model: fpmc}
    GRU4Rec: {model: gru4rec}
  How the vectors are learned:
    Skip-gram, hierarchical softmax: {}
    Skip-gram, negative sampling: {embed.objective: negative}
    CBOW, hierarchical softmax: {embed.architecture: cbow}
    CBOW, negative sampling: {embed.architecture: cbow, embed.objective: negative}
sweeps:
  Vector size: {embed.dim: [25, 50, 100, 200]}
  Window: {embed.window: [1, 2, 5, 10]}
  Alpha: {model.alpha: [1, 1.5, 2.1, 3, 5]}
