# One tuned vision transformer. It is slow, but can teach a fast network: see teacher.checkpoint.
name: teacher
backbone: vit_small_patch14_dinov2.lvd142m
frozen: 0.45
views: { size: 126, context: 2.6 }
ca_fas: { weight: 0 }
dise: { enabled: false }
augment: { synthetic: [0.12, 0.55], no_face: 0.04 }
label_smoothing: 0.04
precision: fp32
fit_samples: 1024
schedule:
  steps: 1800
  batch: 32
  optimizer: adamw
  learning_rate: 0.00006
  weight_decay: 0.05
  warmup_steps: 100
