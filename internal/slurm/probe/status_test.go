package probe

import "testing"

func TestOnlyARestartResetsABackupsClock(t *testing.T) {
	var s status
	s.update(observation{state: answering})
	first := s.answeringSince
	s.update(observation{state: listening})
	s.update(observation{state: answering})
	if first.IsZero() || !s.answeringSince.Equal(first) {
		t.Errorf("a silence moved the clock from %v to %v", first, s.answeringSince)
	}
	if s.update(observation{state: gone}); !s.answeringSince.IsZero() {
		t.Error("the clock outlived the backup")
	}
}
