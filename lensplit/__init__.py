"""Physics and file formats shared by every lensplit component."""

__version__ = "0.1.0"
