"""What the options of a dataset decide, for all code that compares two ``data`` sections."""

# These change no sample and no split.
SERVING = ("batch_size", "min_batches", "augment", "positive")
WHICH_FOLD = ("fold", "repeats")  # These only pick among the splits.
SPLITTING = (*WHICH_FOLD, "folds", "split_seed", "val_fraction", "test_fraction", "replicas")
