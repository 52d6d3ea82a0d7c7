"""Runs a simulated job without a store."""


def create_finished_job(simulator, site, webhook=None, **options):
    job = simulator.start_job(site, webhook, concurrency=1, **options)
    job.wait()
    return job
