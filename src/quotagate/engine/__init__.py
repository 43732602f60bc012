"""The pure core: facts and a time go in, decisions come out."""
