"""What a model relies on: Shapley values, importance, odds ratios, maps and saliency."""
