"""One class for each dataset. Configs name them as ``qkzoo.datamodules.<Name>``."""
