# One fast network and no second stage: both papers, two views, and synthetic attacks.
name: single
backbone: resnet18.a1_in1k
views: { size: 128, context: 2.6 }
ca_fas: { assignment: attack, refit: true }
dise: { enabled: true }
augment: { synthetic: [0.12, 0.55], no_face: 0.04 }
label_smoothing: 0.04
# A few of the validation frames' attacks show no edge and score like live faces. A threshold
# that keeps them out turns most people away.
# A frame cut close to the face may hide an edge, so it gets a crop's stricter thresholds.
targets: { apcer: [0.02, 0.045], surroundings: 1.9 }
schedule:
  steps: 2000
  batch: 48
  optimizer: adamw
  learning_rate: 0.0007
  weight_decay: 0.05
  warmup_steps: 100
