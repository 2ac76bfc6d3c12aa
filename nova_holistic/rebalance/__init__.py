"""Planning migrations, ordering them and carrying them out."""
