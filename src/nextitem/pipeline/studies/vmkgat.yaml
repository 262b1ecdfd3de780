title: VMKGAT
system: vmkgat
datasets: [mind]
data: MIND with added pictures
as in the paper: VMKGAT, MKGAT and KGAT have the paper's loss, depth, optimiser and initialisation. The other baselines have nextitem's defaults.
departures:
  - ViLBERT is pretrained on the catalogue's own pairs, over a two-layer BERT unless vilbert.model names another.
  - Regions come from DETR unless regions.detector is mask-rcnn.
  - MIND ships no pictures. They are used if the dataset has an images folder when the study is added.
  - The paper's Chinese news log is not included.
tables:
  Baselines:
    VMKGAT: {}
    NFM: {model: nfm}
    CKE: {model: cke}
    KGAT: {model: kgat}
    MMGCN: {model: mmgcn}
    MKGAT: {model: mkgat}
  Modalities:
    VMKGAT, structure: {model.text: false, model.image: false}
    VMKGAT, with text: {model.image: false}
    VMKGAT, with pictures: {model.text: false, needs: [image]}
    VMKGAT, with both: {needs: [image]}
    MKGAT, structure: {model: mkgat, model.text: false, model.image: false}
    MKGAT, with text: {model: mkgat, model.image: false}
    MKGAT, with pictures: {model: mkgat, model.text: false, needs: [image]}
    MKGAT, with both: {model: mkgat, needs: [image]}
    KGAT, structure: {model: kgat}
    KGAT, with text: {model: kgat, model.features: text}
    KGAT, with pictures: {model: kgat, model.features: image, needs: [image]}
    KGAT, with both: {model: kgat, model.features: "text,image", needs: [image]}
  Controls:
    VMKGAT: {}
    With a shuffled graph: {train.shuffle: graph}
    With shuffled text and pictures: {train.shuffle: "text,image", needs: [image]}
  Aggregator:
    Add: {}
    Concatenate: {model.aggregator: concat}
sweeps:
  Depth: {model.depth: [1, 2, 3, 4]}
