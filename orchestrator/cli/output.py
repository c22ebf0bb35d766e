from orchestrator.output.terminal import print_json, print_table, running_users_code

__all__ = ["print_json", "print_table", "running_users_code"]
