start_up = each_command = None
