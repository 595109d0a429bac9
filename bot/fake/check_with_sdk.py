"""Checks with Slack's own SDK: `blocks FILE` reads messages and views, and `client FILE` uses the fake Slack."""

import json
import queue
import sys
from pathlib import Path
from typing import Any

from slack_sdk import WebClient
from slack_sdk.errors import SlackApiError, SlackObjectFormationError
from slack_sdk.http_retry.builtin_handlers import RateLimitErrorRetryHandler
from slack_sdk.models.blocks import ActionsBlock, Block, ButtonElement, SectionBlock
from slack_sdk.models.views import View
from slack_sdk.signature import SignatureVerifier
from slack_sdk.socket_mode import SocketModeClient
from slack_sdk.socket_mode.request import SocketModeRequest
from slack_sdk.socket_mode.response import SocketModeResponse

TIMEOUT_SECONDS = 120


def find_validation_error(payload: dict[str, Any]) -> str | None:
    """The SDK drops unknown fields, so `payload` must survive a round trip through it unchanged."""
    try:
        if payload.get("type") == "modal":
            expected, actual = payload, View(**payload).to_dict()
        else:
            expected = {"blocks": payload["blocks"]}
            actual = {"blocks": [block.to_dict() for block in Block.parse_all(payload["blocks"]) if block]}
    except SlackObjectFormationError as error:
        return str(error)
    return None if expected == actual else f"the SDK parses {expected} as {actual}"


def check_web_api(web: WebClient, channel: str) -> None:
    assert web.auth_test()["user_id"]
    blocks: list[Block] = [ActionsBlock(elements=[ButtonElement(text="Approve", action_id="approve", value="1")])]
    root = web.chat_postMessage(channel=channel, text="first", blocks=blocks, unfurl_links=False, unfurl_media=False)
    web.chat_update(channel=channel, ts=root["ts"], text="edited", blocks=blocks)
    web.chat_postEphemeral(channel=channel, user="U0LEAD", text="privately")
    for number in range(3):
        web.files_upload_v2(channel=channel, thread_ts=root["ts"], filename="report.md", content=f"é {number}")
    pages = [page["messages"] for page in web.conversations_replies(channel=channel, ts=root["ts"])]
    assert [len(page) for page in pages] == [3, 1]
    assert (pages[0][0]["text"], pages[1][0]["files"][0]["plain_text"]) == ("edited", "é 2")
    assert len(web.conversations_history(channel=channel)["messages"]) == 1
    assert web.usergroups_users_list(usergroup="S0ONCALL")["users"] == ["U0APPROVER"]
    try:
        web.chat_update(channel=channel, ts="1.000000", text="nowhere")
    except SlackApiError as error:
        assert error.response["error"] == "message_not_found"
    else:
        raise AssertionError("a message that does not exist was edited")


def check_socket(web: WebClient, app_token: str) -> None:
    received: queue.Queue[SocketModeRequest] = queue.Queue()
    socket = SocketModeClient(app_token=app_token, web_client=web)
    socket.socket_mode_request_listeners.append(lambda _, request: received.put(request))
    socket.connect()
    print("listening", flush=True)
    requests = []
    for _ in range(3):
        request = received.get(timeout=TIMEOUT_SECONDS)
        response_payload = {"text": request.payload["text"]} if request.type == "slash_commands" else None
        socket.send_socket_mode_response(SocketModeResponse(request.envelope_id, response_payload))
        if request.type == "interactive":
            view = View(type="modal", title="Form", blocks=[SectionBlock(text="Loading")])
            opened = web.views_open(trigger_id=request.payload["trigger_id"], view=view)
            web.views_update(view_id=opened["view"]["id"], view=view)
        requests.append(request.type)
    assert requests == ["interactive", "events_api", "slash_commands"]
    socket.close()


def main() -> None:
    check, file = sys.argv[1:]
    args = json.loads(Path(file).read_text(encoding="utf-8"))
    if check == "blocks":
        print(json.dumps([find_validation_error(payload) for payload in args]))
        return
    assert SignatureVerifier(args["secret"]).is_valid(args["body"], args["timestamp"], args["signature"])
    web = WebClient(args["bot_token"], base_url=args["api_url"] + "/", retry_handlers=[RateLimitErrorRetryHandler()])
    check_web_api(web, args["channel"])
    check_socket(web, args["app_token"])


if __name__ == "__main__":
    main()
