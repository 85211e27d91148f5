package events

import (
	"math/rand/v2"
	"strings"
	"testing"

	"github.com/ncclscope/ncclscope/internal/message"
	"github.com/ncclscope/ncclscope/internal/parsed"
)

func kept(line string) string {
	event := &parsed.Event{Kind: parsed.EventException, Match: message.IdentifyEvent(line)}
	if parts := withoutSecrets(event, line, nil); parts != nil {
		return strings.Join(parts, "…")
	}
	return line
}

func TestSecretsAreLeftOutOfProse(t *testing.T) {
	for _, c := range [][2]string{
		{"OSError: 403 for https://s.example/a/b.tar?Signature=x1&Expires=9 again", "OSError: 403 for https://s.example/a/b.tar?… again"},
		{"OSError: retries exceeded with url: /a/b?sig=x (Caused by timeout)", "OSError: retries exceeded with url: /a/b?… (Caused by timeout)"},
		{"OSError: cannot reach redis://me:p/w@db:6379/0", "OSError: cannot reach redis://…@db:6379/0"},
		{"OSError: no /cache/snapshots/0f8a9c2b7d4e6f1a3b5c/config.json", "OSError: no /cache/snapshots/…/config.json"},
		{"OSError: no https://s.example/h/0f8a9c2b7d4e6f1a3b5c.npy", "OSError: no https://s.example/h/….npy"},
		{"OSError: no /cache/0f8a9c2b7d4e6f1a3b5c/1f8a9c2b7d4e6f1a3b5c.npy", "OSError: no /cache/…/1f8a9c2b7d4e6f1a3b5c.npy"},
		{"OSError: no /keys/QRSTQWXZKLMNBVCXZQWE.json", "OSError: no /keys/….json"},
		{"ValueError: wrong password 'open sesame' for ada", "ValueError: wrong password … for ada"},
		{"ValueError: the API key is hunter2 here", "ValueError: the API key is … here"},
		{"ValueError: QRSTQWXZKLMNBVCXZQWE is unknown", "ValueError: … is unknown"},
		{"ValueError: 8a7b6c5d-1111-2222-3333-444455556666 has expired", "ValueError: … has expired"},
		{"ValueError: got eyJhbGciOiJub25lIn0.eyJhIjoxfQ.c2ln back", "ValueError: got … back"},
	} {
		if got := kept(c[0]); got != c[1] {
			t.Errorf("%s\n got %s\nwant %s", c[0], got, c[1])
		}
	}
}

func TestProseStays(t *testing.T) {
	for _, line := range []string{
		"FileNotFoundError: [Errno 2] No such file or directory: '/scratch/ada/Llama-3.1-8B-Instruct/model-00001-of-00004.safetensors'",
		"AttributeError: 'Qwen2VLForConditionalGeneration' object has no attribute 'gradient_checkpointing_enable'",
		"AttributeError: 'GPT2LMHeadModel' and 'XLMRobertaForMaskedLM' are no DistributedDataParallel",
		"FileNotFoundError: No such file or directory: '/data/v1.2/cache/5d41402abc4b2a76b9719d911017c592_sample_idx.npy'",
		"ValueError: token 50257 is out of range, and the token is unknown",
		"RuntimeError: CUDA error: CUBLAS_STATUS_EXECUTION_FAILED when calling cublasGemmStridedBatchedEx at 0x00007f12ab34cd56",
		"ImportError: libx.so: undefined symbol: _ZN2at4_ops5zeros4callEN3c108ArrayRefINS2_6SymIntEEE",
		"RuntimeError: Connection closed by peer [job-5f8a9c2b7d4e6f1a3b5c]:4411",
		"ValueError: see https://example.org/docs/errors.html#shutdown for 12345678901234567890 reasons",
		"Job 'raysubmit_Q7xKvBnTzR4wLpYd' succeeded",
	} {
		if got := kept(line); got != line {
			t.Errorf("%s\nbecame\n%s", line, got)
		}
	}
}

func TestRandomTokensAreLeftOut(t *testing.T) {
	const digits, small, capitals = "0123456789", "abcdefghijklmnopqrstuvwxyz", "ABCDEFGHIJKLMNOPQRSTUVWXYZ"
	random := rand.New(rand.NewPCG(1, 2))
	for _, form := range []struct {
		prefix, letters string
		length          int
	}{
		{"hf_", small + capitals, 34}, {"ghp_", digits + small + capitals, 36}, {"", digits + "abcdef", 40},
		{"", digits + "abcdef", 32}, {"", digits + small + capitals + "+/", 40}, {"sk-", digits + small + capitals + "-_", 48},
		{"AKIA", capitals + "234567", 16}, {"", digits + small, 32},
	} {
		leaks := 0
		for range 1000 {
			token := make([]byte, form.length)
			for i := range token {
				token[i] = form.letters[random.IntN(len(form.letters))]
			}
			if got := kept("ValueError: " + form.prefix + string(token) + " was refused"); got != "ValueError: … was refused" {
				leaks++
				t.Log(got)
			}
		}
		if leaks > 0 {
			t.Errorf("%d tokens of the form %v stay, whole or in part", leaks, form)
		}
	}
}
