"""Reads a finished crawl with firecrawl-py, and writes JSON Lines. Arguments: API_URL JOB_ID OUTPUT"""

import os
import sys
from pathlib import Path

from firecrawl import Firecrawl

api_url, job_id, output = sys.argv[1:]
job = Firecrawl(api_key=os.environ["API_KEY"], api_url=api_url).get_crawl_status(job_id)
with Path(output).open("w", encoding="utf-8") as output_file:
    output_file.writelines(page.model_dump_json(exclude_none=True) + "\n" for page in job.data)
