"""crawlmon site: the group of commands."""

from crawlmon.cli.lazy_group import LazyGroup

site_group = LazyGroup(
    "site",
    help="Keep a copy of a site current, with scheduled runs and a snapshot.",
    command_paths={
        "add": "site:add_site_command",
        "run": "site_runs:run_site_command",
        "list": "site:list_sites_command",
        "runs": "site_runs:list_runs_command",
        "pages": "site_pages:list_pages_command",
        "export": "site_export:export_site_command",
        "action": "site_action:action_group",
        "accept": "site_runs:accept_run_command",
        "discard": "site_runs:discard_run_command",
        "edit": "site:edit_site_command",
        "pause": "site:pause_site_command",
        "resume": "site:resume_site_command",
        "remove": "site:remove_site_command",
    },
)
