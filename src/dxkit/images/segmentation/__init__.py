"""Finding structures in images with a U-Net, and the lungs in CT by their density."""
