"""From image files to vectors: preparation, encoders and segmentation."""
