covmat:
