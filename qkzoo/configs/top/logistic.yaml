# Logistic regression on top tagging.
model: {class_path: Logistic}
data: {class_path: TopTagging}
