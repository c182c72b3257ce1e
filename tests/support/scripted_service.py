"""A loopback server that gives every request one scripted reply, and a call to it by each client library."""

import importlib
import json
import struct
import threading
import urllib.request
import zlib
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest

MESSAGES = [{"role": "user", "content": "Hello"}]


class Service(ThreadingHTTPServer):
    def __init__(self):
        super().__init__(("127.0.0.1", 0), _Handler)
        self.url = f"http://127.0.0.1:{self.server_port}"
        self.closing = threading.Event()
        self.reply = None
        threading.Thread(target=self.serve_forever, args=(0.01,), daemon=True).start()

    def close(self):
        self.closing.set()
        self.shutdown()
        self.server_close()

    def refuse(self, status, body=None, headers=None):
        text = body if isinstance(body, str) else json.dumps(body or {})
        self.reply = status, {"Content-Type": "application/json", **(headers or {})}, text.encode()

    def stream(self, data, event=None):
        opening = f"event: {event}\n" if event else ""
        self.reply = (
            200,
            {"Content-Type": "text/event-stream"},
            f"{opening}data: {json.dumps(data)}\n\n".encode(),
        )

    def stream_aws_exception(self, kind):
        headers = b""
        for name, value in ((b":message-type", b"exception"), (b":exception-type", kind.encode())):
            headers += struct.pack(f">B{len(name)}sBH", len(name), name, 7, len(value)) + value
        payload = b'{"message": "It went wrong"}'
        message = _with_checksum(struct.pack(">II", len(headers) + len(payload) + 16, len(headers)))
        self.reply = 200, {}, _with_checksum(message + headers + payload)

    def break_off(self):
        self.reply = 200, {"Content-Type": "text/event-stream", "Content-Length": "500"}, b"data"

    def hang(self):
        self.reply = None


def _with_checksum(data):
    return data + zlib.crc32(data).to_bytes(4)


class _Handler(BaseHTTPRequestHandler):
    def do_POST(self):
        self.rfile.read(int(self.headers.get("Content-Length", 0)))
        if self.server.reply is None:
            self.server.closing.wait(60)
            return
        status, headers, body = self.server.reply
        self.send_response_only(status)
        for name, value in {"Content-Length": str(len(body)), **headers}.items():
            self.send_header(name, value)
        self.end_headers()
        self.wfile.write(body)

    def log_message(self, *args):
        pass


def call_openai(url, stream=False, timeout=30):
    openai = importlib.import_module("openai")
    with openai.OpenAI(base_url=url, api_key="dummy", max_retries=0, timeout=timeout) as client:
        list(client.chat.completions.create(model="m", messages=MESSAGES, stream=stream))


def call_anthropic(url, stream=False, timeout=30):
    anthropic = importlib.import_module("anthropic")
    with anthropic.Anthropic(base_url=url, api_key="dummy", max_retries=0, timeout=timeout) as client:
        list(client.messages.create(model="m", max_tokens=9, messages=MESSAGES, stream=stream))


def call_genai(url, stream=False, timeout=30):
    genai = importlib.import_module("google.genai")
    options = {"base_url": url, "timeout": int(timeout * 1000), "retry_options": {"attempts": 1}}
    with genai.Client(api_key="dummy", vertexai=False, http_options=options) as client:
        method = client.models.generate_content_stream if stream else client.models.generate_content
        list(method(model="m", contents="Hello"))


def call_api_core(url, timeout=30):
    response = importlib.import_module("requests").post(url, timeout=timeout)
    raise importlib.import_module("google.api_core.exceptions").from_http_response(response)


def call_botocore(url, stream=False, timeout=30, key="dummy"):
    config = importlib.import_module("botocore.config").Config(
        retries={"total_max_attempts": 1}, read_timeout=timeout, proxies={}
    )
    session = importlib.import_module("botocore.session").get_session()
    client = session.create_client(
        "bedrock-runtime",
        "eu-west-1",
        endpoint_url=url,
        aws_access_key_id=key,
        aws_secret_access_key=key,
        config=config,
    )
    request = {"modelId": "m", "messages": [{"role": "user", "content": [{"text": "Hello"}]}]}
    list(client.converse_stream(**request)["stream"] if stream else client.converse(**request))


def call_azure(url, stream=False, timeout=30):
    request = importlib.import_module("azure.core.rest").HttpRequest("POST", url)
    with importlib.import_module("azure.core").PipelineClient(url, policies=[]) as client:
        client.send_request(request, read_timeout=timeout).raise_for_status()


def call_ollama(url, stream=False, timeout=30):
    list(importlib.import_module("ollama").Client(url, timeout=timeout).generate("m", "Hello", stream=stream))


def call_huggingface(url, stream=False, timeout=30):
    client = importlib.import_module("huggingface_hub").InferenceClient(url, api_key="dummy", timeout=timeout)
    list(client.chat_completion(MESSAGES, stream=stream))


def call_httpx(url, stream=False, timeout=30):
    importlib.import_module("httpx").post(url, timeout=timeout).raise_for_status()


def call_requests(url, stream=False, timeout=30):
    importlib.import_module("requests").post(url, timeout=timeout).raise_for_status()


def call_urllib(url, stream=False, timeout=30):
    with urllib.request.build_opener(urllib.request.ProxyHandler({})).open(url, b"", timeout) as response:
        response.read()


def call_litellm(url, stream=False, timeout=30, model="openai/m"):
    litellm = pytest.importorskip("litellm")
    options = {"api_base": url, "api_key": "dummy", "max_retries": 0, "timeout": timeout}
    list(litellm.completion(model=model, messages=MESSAGES, stream=stream, **options))


def call_litellm_gemini(url, stream=False, timeout=30):
    call_litellm(url, stream, timeout, "gemini/m")


def call_litellm_anthropic(url, stream=False, timeout=30):
    call_litellm(url, stream, timeout, "anthropic/m")


def call_cohere(url, stream=False, timeout=30):
    client = pytest.importorskip("cohere").ClientV2("dummy", base_url=url, timeout=timeout)
    client.chat(model="m", messages=MESSAGES, request_options={"max_retries": 0})


def call_mistral(url, stream=False, timeout=30):
    mistral = pytest.importorskip("mistralai.client")
    with mistral.Mistral(api_key="dummy", server_url=url, timeout_ms=int(timeout * 1000)) as client:
        client.chat.complete(model="m", messages=MESSAGES)
