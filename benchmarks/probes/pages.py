drawing = None
