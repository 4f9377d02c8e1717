"""The train and forecast steps: how each cell will fade, and when its life will end."""
