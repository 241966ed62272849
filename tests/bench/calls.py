def table(r, s):
    return []
