# Every experiment of the paper, with its prior and no drawings. For Figures 2 and 3 alone, remove the last line.
task: lidc
dataset_dir: data/lidc
output_dir: runs/study-lidc
recipe: quick
prior: data
settings: {drawings: null, corrections: replace, centering: false, widening: 0}
methods: [hybrid, standard, blackbox]
fractions: [0, 0.05, 0.1, 0.2, 0.5, 0.75, 1]
folds: 5
experiments: all
