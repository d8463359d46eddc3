# CA-FAS (Long, Zhang and Shan). The paper fixes the backbone, the aligned face, one Gaussian for
# each kind of attack, and SGD's momentum and weight decay. The rest is ours: docs/training.md.
name: ca-fas
backbone: resnet18.a1_in1k
views: { size: 224, context: null, align: true }
ca_fas: { assignment: attack }
dise: { enabled: false }
augment: { low_quality: false }
schedule:
  steps: 10000
  batch: 64
  optimizer: sgd
  learning_rate: 0.01
  momentum: 0.9
  weight_decay: 0.0005
