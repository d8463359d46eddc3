# DisE. The paper fixes the backbone, the input's size, the augmentation and the
# schedule. It gives no weight decay, so none is used. Add --tta when you evaluate.
name: dise
backbone: vit_large_patch16_224.augreg_in21k_ft_in1k
views: { size: 224, context: null }
ca_fas: { assignment: binary, weight: 0 }
dise: { enabled: true }
augment: { low_quality: true }
precision: fp32
schedule:
  epochs: 80
  batch: 64
  optimizer: sgd
  learning_rate: 0.01
  momentum: 0.9
  weight_decay: 0.0
  warmup_steps: 3000
