"""Reading each of a broker's responses straight into one buffer.

kafka-python asks for 4 KiB at a time, waits for the GIL after each, and then copies a response
seven times while holding it. This replaces two private methods of a connection.
"""

import io
import ssl
from typing import Any

from kafka import errors

_SIZE_BYTES = 4
_LARGEST_COPIED = 2**16


def read_whole_responses(transport: Any) -> None:
    transport._sock_recv = _Receiver(transport).receive


class _Response(io.BytesIO):
    def read(self, size: int | None = None, /) -> Any:
        """A large body is given as a view. A SASL reply, which is small, has to be bytes."""
        if size is None and len(rest := self.getbuffer()[self.tell() :]) > _LARGEST_COPIED:
            return rest
        return super().read(size)


class _Receiver:
    def __init__(self, transport: Any) -> None:
        self._transport = transport
        self._expect(None)

    def receive(self) -> tuple[list[_Response], BaseException | None]:
        """The responses that are now complete."""
        parser = self._transport.get_protocol().parser
        parser.receive_bytes = lambda complete: list(map(parser._process_response, complete))
        responses: list[_Response] = []
        try:
            while count := self._transport._sock.recv_into(self._buffer[self._filled :]):
                self._filled += count
                if self._filled < len(self._buffer):
                    continue
                if self._in_body:
                    self._buffer.release()
                    responses.append(self._response)
                    self._expect(None)
                else:
                    size = int.from_bytes(self._buffer, signed=True)
                    parser._validate_frame_size(size)
                    self._expect(size)
            failure = errors.KafkaConnectionError("socket disconnected")
        except (BlockingIOError, ssl.SSLWantReadError, ssl.SSLWantWriteError):
            failure = None
        except errors.KafkaProtocolError as error:
            return [], error
        except (OSError, ValueError, AttributeError) as error:
            failure = errors.KafkaConnectionError(error)
        # A broker hangs up as it refuses a login, and the library would drop a reply that comes
        # together with an error. The next read reports the hang-up again.
        return responses, None if responses else failure

    def _expect(self, body_size: int | None) -> None:
        """Await a body of that size, or else the size of the next."""
        self._in_body = body_size is not None
        self._response = _Response(bytes(_SIZE_BYTES if body_size is None else body_size))
        self._buffer, self._filled = self._response.getbuffer(), 0
