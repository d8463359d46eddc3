# A model of your own, from one site's footage: a frozen backbone whose weights are under
# Apache-2.0, and a linear head for each view. See docs/own-model.md.
name: site
backbone: vit_small_patch14_reg4_dinov2.lvd142m
tuning: { blocks: 0 }
views: { size: 126, context: 3.6 }
ca_fas: { assignment: attack, weight: 0 }
dise: { enabled: false }
# A site records few attacks, so about half are prints and replays made from its live faces.
augment: { synthetic: [0.4, 0.55], variety: true, no_face: 0.03 }
fit_samples: 2048
# Validation has only a few people, and every new one lies farther from the Gaussians than they do.
targets: { reject_rate: 0, distance_margin: 1.5 }
# The strong penalty keeps the heads from learning the site's own people and rooms.
schedule: { steps: 96, batch: 32, weight_decay: 0.6 }
