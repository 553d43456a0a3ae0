"""Physics and file formats shared by every lensplit component."""

__version__ = "0.3.0"
