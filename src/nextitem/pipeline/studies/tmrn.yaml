title: TMRN
system: tmrn
datasets: [beauty]
data: Amazon Beauty
as in the paper: TMRN has the paper's inner product and BPR loss. The baselines have nextitem's defaults.
departures:
  - The data and the baselines are our choice.
  - Item vectors start at random, not from BPR-MF.
  - The whole catalogue is ranked.
tables:
  Baselines:
    TMRN: {}
    BPR-MF: {model: bpr-mf}
    FPMC: {model: fpmc}
    GRU4Rec: {model: gru4rec}
  Ablations:
    TMRN: {}
    The GRU alone: {model.hops: 0}
    Hops without the taxonomy: {model.taxonomy: false}
    With a shuffled taxonomy: {train.shuffle: graph}
sweeps:
  Hops (K): {model.hops: [1, 2, 3]}
  Memory (A): {model.memory: [5, 10, 20, 30]}
