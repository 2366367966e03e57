"""Finding structures in pictures with a U-Net, and the lungs in CT by their density."""
