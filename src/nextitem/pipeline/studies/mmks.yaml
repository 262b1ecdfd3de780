title: MMKS
system: mmks
datasets: [kkbox, jdata]
data: KKBOX and JDATA
as in the paper: MMKS has the paper's graph, gate, loss, depth, optimiser and initialisation. The baselines have nextitem's defaults.
departures:
  - Neither KKBOX nor JDATA ships pictures. They are used if the dataset has an images folder when the study is added.
  - The result of the biased walks is gated into the item's vector, and the action GRU reads real actions.
  - Both preferences are projected to the size of an item's vector.
  - The graph's attention reads a fixed sample of 8 triples for each entity.
  - The neural baselines score by cosine, which is stronger than their papers' versions.
  - The gate for each dimension trains with 32 negatives, since it costs far more.
tables:
  Baselines:
    MMKS: {}
    FPMC: {model: fpmc}
    GRU4Rec with BPR: {model: gru4rec, train.loss: bpr}
    GRU4Rec with cross-entropy: {model: gru4rec}
    NARM: {model: narm}
    STAMP: {model: stamp}
    SR-GNN: {model: sr-gnn}
  Ablations:
    MMKS: {}
    MKS, no actions: {model.actions: false, needs: [actions]}
    MS, no graph loss: {model.kg_weight: 0}
    MS with one GRU: {model.kg_weight: 0, model.encoder: gru}
    MS with one GGNN: {model.kg_weight: 0, model.encoder: ggnn}
    With a shuffled graph: {train.shuffle: graph}
  How the graph is learned:
    Alternating: {}
    Joint: {model.kg_training: joint}
    Pretrained: {model.kg_training: pretrained}
  The gate:
    Whole: {}
    Without the global preference: {model.gate: without-global}
    Without the local preference: {model.gate: without-local}
    For each dimension: {model.gate: per-dimension, train.negatives: 32}
sweeps:
  Depth in the graph: {model.kg_depth: [1, 2, 3]}
