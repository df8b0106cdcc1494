{
  "task": "lidc",
  "dataset_dir": "cohort",
  "output_dir": "study",
  "methods": [
    "hybrid",
    "standard"
  ],
  "fractions": [
    0.5
  ],
  "folds": 2,
  "bootstrap": 100,
  "experiments": [
    "draws"
  ],
  "draws": 2,
  "workers": 1,
  "settings": {
    "backbone": "small_cnn",
    "image_size": 16,
    "turned_views": false,
    "dropout": 0.2,
    "fit_heads": false,
    "epochs": 100,
    "learning_rate": 0.003,
    "head_learning_rate": 0.003,
    "sum_cells": false,
    "lambda_c": 2.0,
    "lambda_d": 1.0,
    "lambda_r": 0.05,
    "lambda_t": 0.0,
    "augmentation#shift": 0.04,
    "views": 2
  }
}
