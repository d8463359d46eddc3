# The shipped model: a fast network that decides what is clear, and a vision transformer for the
# rest, which also teaches it. See docs/model-card.md.
name: starter
backbone: resnet18.a1_in1k
last_width: 256
# A piece of a phone's edge looks like a door frame, so the context is wide enough for all of it.
views: { size: 96, context: 3.6 }
ca_fas: { assignment: attack, refit: true }
dise: { enabled: true, kl_weight: 1.0, quality_prior: 1.0 }
augment: { synthetic: [0.12, 0.55], no_edge: 0.22, variety: true, hands: 0.15, no_face: 0.03 }
label_smoothing: 0.02
teacher: { start: 0.5, share: 0.33, features: 1.0 }
# Heavy noise hides a screen's traces, and no clean training frame has this much.
gates: { max_noise: 4.0, min_sharpness_to_accuse: 0.22 }
# A frame cut close to the face may hide an edge, so it gets a crop's stricter thresholds.
# A new room or shirt moves a live face farther from its Gaussian than any that was seen.
targets: { apcer: [0, 0.015], surroundings: 1.7, distance_margin: 1.5 }
schedule:
  steps: 9000
  batch: 48
  optimizer: adamw
  learning_rate: 0.0007
  weight_decay: 0.05
  warmup_steps: 100
second:
  backbone: vit_small_patch14_reg4_dinov2.lvd142m
  tuning: { blocks: 6, anchor: [0.25, 2.0] }
  size: 126
  length: 0.2
