"""What VS Code does with a project's .vscode folder: variables, tasks, and the debug protocol."""

import json
import os
import re
import subprocess
import threading

from support import TIMEOUT, run


class Project:
    def __init__(self, folder, variables):
        self.folder = folder
        self.variables = {"workspaceFolder": folder, **variables}

    def entry(self, file, section, key, name):
        settings = json.loads((self.folder / ".vscode" / file).read_text())
        (found,) = [each for each in settings[section] if each[key] == name]
        declared = {f"input:{each['id']}" for each in settings["inputs"]}

        def value(match):
            assert not match[1].startswith("input:") or match[1] in declared
            return json.dumps(str(self.variables[match[1]]))[1:-1]

        return json.loads(re.sub(r"\$\{([^}]+)\}", value, json.dumps(found)))

    def run_task(self, label, env=None):
        """Its result, and the problems that its matcher finds."""
        task = self.entry("tasks.json", "tasks", "label", label)
        assert task["type"] == "process"
        done = run(task["command"], *task["args"], cwd=self.folder, env=env)
        if not task["problemMatcher"]:
            return done, []
        pattern = task["problemMatcher"]["pattern"]
        matches = [re.search(pattern["regexp"], line) for line in done.stdout.splitlines()]
        fields = ("file", "line", "severity", "message")
        return done, [{key: each[pattern[key]] for key in fields} for each in matches if each]

    def debug(self, name, adapter):
        configuration = self.entry("launch.json", "configurations", "name", name)
        assert configuration["type"] == "lldb-dap"
        done, _ = self.run_task(configuration["preLaunchTask"])
        assert (done.returncode, done.stderr) == (0, "")
        return Session(adapter, configuration)


class Session:
    def __init__(self, adapter, configuration):
        self.configuration = configuration
        self.adapter = subprocess.Popen(
            [adapter],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            env={**os.environ, "TERM": "xterm-256color"},
        )
        self.deadline = threading.Timer(TIMEOUT, self.adapter.kill)
        self.deadline.start()
        self.received = []
        self.sent = 0

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.deadline.cancel()
        self.adapter.kill()
        self.adapter.communicate()

    def send(self, command, **arguments):
        self.sent += 1
        request = {"seq": self.sent, "type": "request", "command": command, "arguments": arguments}
        body = json.dumps(request).encode()
        self.adapter.stdin.write(b"Content-Length: %d\r\n\r\n%s" % (len(body), body))
        self.adapter.stdin.flush()
        return self.sent

    def wait_for(self, is_wanted):
        """The first such message, whether it has come already or not."""
        while not (found := [message for message in self.received if is_wanted(message)]):
            header = self.adapter.stdout.readline()
            assert header.startswith(b"Content-Length: "), (header, self.received[-5:])
            self.adapter.stdout.readline()
            self.received.append(json.loads(self.adapter.stdout.read(int(header.split()[1]))))
        return found[0]

    def response(self, number):
        return self.wait_for(lambda message: message.get("request_seq") == number)

    def event(self, name):
        return self.wait_for(lambda message: message.get("event") == name).get("body")

    def request(self, command, **arguments):
        response = self.response(self.send(command, **arguments))
        assert response["success"], response
        return response.get("body")

    def start(self):
        """The response to the launch or the attach. Adapters differ in when they send it."""
        self.request(
            "initialize",
            adapterID="lldb-dap",
            pathFormat="path",
            supportsANSIStyling=True,
            sourceInitFile=False,
        )
        number = self.send(self.configuration["request"], **self.configuration)
        first = self.wait_for(
            lambda message: (
                message.get("event") == "initialized" or message.get("request_seq") == number
            )
        )
        if first.get("success", True):
            self.event("initialized")
            self.send("configurationDone")
        return self.response(number)

    def type(self, line):
        """The answer in the debug console, with the stopped thread's top frame selected."""
        thread = self.event("stopped")["threadId"]
        frames = self.request("stackTrace", threadId=thread, levels=1)["stackFrames"]
        frame = {"frameId": frames[0]["id"]} if frames else {}
        return self.request("evaluate", expression=line, context="repl", **frame)["result"]

    def output_until(self, words):
        self.wait_for(lambda _: words in self.output)
        return self.output

    @property
    def output(self):
        events = [message for message in self.received if message.get("event") == "output"]
        return "".join(event["body"]["output"] for event in events)
