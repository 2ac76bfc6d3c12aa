"""The rules of quota that Nova cannot apply by itself."""
