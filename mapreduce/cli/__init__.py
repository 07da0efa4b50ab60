"""The commands `mapreduce`, `fm` and `br`."""
