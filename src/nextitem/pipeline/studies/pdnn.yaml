title: KG + PDNN
system: pdnn
datasets: [movielens]
data: MovieLens-10M
as in the paper: PDNN has the paper's squared error on frozen vectors. The baselines have nextitem's defaults.
departures:
  - The paper's random 90/10 split is read as one of users.
  - MovieLens ships genres alone. Directors and actors join the graph if you put an items.csv beside its files.
  - The long term reads 30 liked items at most, and in training is computed for several cases at once.
  - Sequential MF has no table of users, and MF has one only under the top-N task.
  - The new-user curve is the slice by history length.
tables:
  Baselines:
    KG + PDNN: {}
    Item-KNN: {model: item-knn}
    Item-KNN with decay: {model: decay-knn}
    MF: {model: bpr-mf}
    Sequential MF: {model: seq-mf}
    GRU: {model: gru4rec}
    GRU over items and actions: {model: gru4rec, model.actions: true, needs: [actions]}
  Ablations:
    KG + PDNN: {}
    Without the graph: {embed.method: item2vec}
    With a shuffled graph: {train.shuffle: graph}
    Short term alone: {model.long_length: 0}
sweeps: {}
