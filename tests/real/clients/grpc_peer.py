"""gRPC backends, and a client that reaches them through xDS: grpc_peer.py TARGET PORT BACKEND...

Each HTTP request to PORT makes one call, and is answered with the address of the backend that took it.
"""

import sys
from concurrent.futures import ThreadPoolExecutor
from http.server import BaseHTTPRequestHandler, HTTPServer

import grpc

target, port, *addresses = sys.argv[1:]


def backend(address):
    methods = {"Who": grpc.unary_unary_rpc_method_handler(lambda request, context: address.encode())}
    server = grpc.server(ThreadPoolExecutor(1), [grpc.method_handlers_generic_handler("Test", methods)])
    server.add_insecure_port(address)
    server.start()
    return server


backends = [backend(address) for address in addresses]
who = grpc.insecure_channel(target).unary_unary("/Test/Who")


class Frontend(BaseHTTPRequestHandler):
    def do_GET(self):
        try:
            status, body = 200, who(b"", timeout=10)
        except grpc.RpcError as error:
            status, body = 503, str(error).encode()
        self.send_response(status)
        self.send_header("Content-Length", str(len(body)))
        self.end_headers()
        self.wfile.write(body)

    def log_message(self, *_):
        pass


HTTPServer(("127.0.0.1", int(port)), Frontend).serve_forever()
