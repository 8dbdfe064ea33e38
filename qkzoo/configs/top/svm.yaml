# A support vector machine with an RBF kernel on top tagging.
model: {class_path: SVM}
data: {class_path: TopTagging}
