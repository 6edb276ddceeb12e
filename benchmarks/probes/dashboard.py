routes = pages = None
