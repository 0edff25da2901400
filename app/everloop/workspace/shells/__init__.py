"""Gives each session a shell whose folder and variables last, and which can keep processes in the background.

pool         the entry point: finds the service process that hosts a session's shell, or becomes it
hosted       a shell that this process hosts
launcher     starts its sandbox
connection   the requests and events that pass between the service and that sandbox
supervisor   the program in that sandbox
peers        how one service process passes a request to another
record       what is stored, so that it outlasts the host
"""
