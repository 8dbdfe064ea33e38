# The LFW comparison's convolutional KAN, on seven people.
model: {class_path: CKAN}
data:
  class_path: LFW
  init_args: {min_faces: 70, batch_size: 64}
optimizer:
  class_path: Adam
  init_args: {lr: 1.0e-3}
monitor: accuracy
trainer: {max_epochs: 30}
