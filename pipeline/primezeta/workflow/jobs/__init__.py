"""What each rule does: read checked files, call a stage, write its output."""
