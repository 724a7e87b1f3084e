# @package _global_
# What `compare` and `scale` take to judge runs that were made elsewhere.
results: null  # a table with a row for each run, in place of training: CSV, Parquet or ARFF
reading:  # how to read it, where the file does not tell. These mean what a dataset's keys do.
  encoding: utf-8
  separator: auto
  quotes: auto
  decimal: auto
  header: auto
  skip_lines: []
  max_gb: 1
