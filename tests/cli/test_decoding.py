"""Beams, healing, banned strings and the loop stop, through `run` and `explain`."""

import json
import math

from support import ROOT, ProgramTest, ask

GREEDY = {"temperature": 0}


class Decoding(ProgramTest):
    def test_a_banned_string_leaves_no_trace_in_the_reply(self):
        reply = ask(
            logits=[[9, 0, 0, 0], [0, 9, 8, 0], [0, 0, 0, 9]],
            vocab=["I ", "SHI", "qui", "ver"],
            params=GREEDY | {"banned_strings": ["shiver"], "max_tokens": 3},
            queries=[[0], [1], [2]],
        )
        self.assertEqual((reply["tokens"], reply["text"]), ([0, 2, 3], "I quiver"))
        self.assertEqual([step["delta"] for step in reply["steps"]], ["I ", "qui", "ver"])
        self.assertEqual([pairs[0][0] for pairs in reply["queries"]], [0, 1, 2])

    def test_a_banned_string_may_begin_in_the_given_output(self):
        request = {"logits": [8, 9, 7], "vocab": ["a", "b", "c"]}
        params = GREEDY | {"banned_strings": ["ab"]}
        reply = ask(**request, params=params, output=[2, 0])
        self.assertEqual((reply["tokens"], reply["taken_back"]), ([1], 1))
        reply = ask(**request, params=params, output=[0, 1])
        self.assertIn("banned_strings", reply["error"]["message"])

    def test_healing_says_how_much_of_the_prompt_it_took(self):
        reply = ask(
            logits=[0, 1, 2, 9],
            vocab=["http", ":", "://", " x"],
            prompt=[0, 1],
            params=GREEDY | {"token_healing": True},
        )
        self.assertEqual((reply["healed"], reply["tokens"], reply["text"]), (1, [2], "//"))

    def test_beams_find_the_choice_that_greedy_misses(self):
        request = {
            "logits": [[math.log(p) for p in row] for row in ([0.5, 0.4, 0.1], [0.1, 0.1, 0.8])],
            "vocab": ["a", "b", "c"],
        }
        choices = {"choices": ["ab", "bc"]}
        self.assertEqual(ask(**request, params=GREEDY | choices)["text"], "ab")
        reply = ask(**request, params=choices | {"num_beams": 2})
        self.assertEqual((reply["text"], reply["finish_reason"]), ("bc", "stop"))
        self.assertEqual([beam["text"] for beam in reply["beams"]], ["bc", "ab"])
        self.assertAlmostEqual(reply["beams"][0]["score"], math.log(0.32) / 2, 5)
        refused = ask(**request, params={"num_beams": 2}, probs=True)
        self.assertIn("num_beams", refused["error"]["message"])

    def test_a_command_that_takes_one_step_refuses_beams_by_name(self):
        self.fails("num_beams", "sample", self.file("row.txt", "1 2"), "--num-beams", 2)

    def test_explain_shows_a_bad_word(self):
        words = ["--bad-words", "e", "--json"]
        shown = json.loads(
            self.succeeds("explain", ROOT / "data/gpt2.safetensors", "--row", 0, *words)
        )
        step = next(step for step in shown["steps"] if step["name"] == "bad_words_text")
        self.assertGreater(step["changed"], 0)
