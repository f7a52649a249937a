"""The turn model's corpora, training and evaluation."""
