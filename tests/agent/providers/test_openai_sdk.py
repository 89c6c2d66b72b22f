import subprocess
import sys

PLUGIN = """
import sys
from agent.providers.openai_sdk import import_openai

openai = import_openai()
assert "openai.types.responses.response" not in sys.modules
assert "openai.types.batch" not in sys.modules

from openai.types import Batch
from openai.types.responses import Response
from openai.types.chat import *

assert openai.types.responses.response.Response is Response and openai.types.Batch is Batch
print(ChatCompletionMessage(role="assistant", content="whole").content)
"""


def test_the_unused_types_stay_unloaded_until_someone_asks():
    done = subprocess.run([sys.executable, "-c", PLUGIN], capture_output=True, text=True)
    assert (done.stdout, done.stderr) == ("whole\n", "")
